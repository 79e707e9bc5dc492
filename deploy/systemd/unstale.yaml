# /etc/unstale/unstale.yaml, readable only by root and the group unstale. docs/settings.md has every setting.
mysql_dsn: unstale:PASSWORD@tcp(mysql.example.com:3306)/shop
kafka_brokers: [kafka.example.com:9092]
redis_url: redis://redis.example.com:6379/0

# For a Prometheus on another machine.
# http_addr: ":9464"
