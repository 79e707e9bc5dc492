// Package cachetest holds the tests of package cache that need servers.
package cachetest
