# docs/settings.md has every setting. The files under /run/secrets/unstale are the keys of the Secret `unstale`.
mysql_dsn_file: /run/secrets/unstale/mysql-dsn
kafka_brokers: [kafka.example.com:9092]
redis_url_file: /run/secrets/unstale/redis-url
log_format: json

# mysql_replicas_file: /run/secrets/unstale/mysql-replicas
# purge_on_gap: ["shop:"]

# Secured servers; see docs/security.md.
# mysql_tls_ca: /run/secrets/unstale/ca.pem
# redis_tls_ca: /run/secrets/unstale/ca.pem
# kafka_tls: true
# kafka_sasl: scram-sha-512
# kafka_username: unstale
# kafka_password_file: /run/secrets/unstale/kafka-password
