# PostgreSQL for Firsthand on three machines. The same file serves each; its environment gives the rest:
#
#   PATRONI_NAME=db1
#   PATRONI_ETCD3_HOSTS=etcd1:2379,etcd2:2379,etcd3:2379
#   PATRONI_RESTAPI_LISTEN=10.0.0.1:8008        PATRONI_RESTAPI_CONNECT_ADDRESS=10.0.0.1:8008
#   PATRONI_POSTGRESQL_LISTEN=10.0.0.1:5432     PATRONI_POSTGRESQL_CONNECT_ADDRESS=10.0.0.1:5432
#   PATRONI_POSTGRESQL_DATA_DIR=/var/lib/postgresql/firsthand
#   PATRONI_POSTGRESQL_BIN_DIR=/usr/lib/postgresql/15/bin
#   PATRONI_SUPERUSER_PASSWORD=...  PATRONI_REPLICATION_PASSWORD=...
#   PATRONI_RESTAPI_USERNAME=...    PATRONI_RESTAPI_PASSWORD=...
scope: firsthand

bootstrap:
  dcs:
    ttl: 20
    loop_wait: 2
    retry_timeout: 8
    primary_start_timeout: 0
    # Only a standby that has every acknowledged commit may be promoted. Without one, commits wait, and
    # clients spool: losing an acknowledged commit could fork a checkpoint that is already anchored.
    synchronous_mode: true
    synchronous_mode_strict: true
    postgresql:
      use_pg_rewind: true
      use_slots: true
      parameters:
        max_connections: 200
        password_encryption: scram-sha-256
        max_slot_wal_keep_size: 16GB
        # Payloads stay out of the log, and erased ones out of recycled WAL segments.
        log_min_error_statement: panic
        log_error_verbosity: terse
        wal_recycle: "off"
  initdb:
    - encoding: UTF8
    - locale: C
    - data-checksums

postgresql:
  authentication:
    superuser:
      username: postgres
    replication:
      username: replicator
  parameters:
    unix_socket_directories: ""
  # Each writer has a login of its own, so no list of users fits here. Across machines, set `ssl` and its
  # files under `parameters`, and change `host` to `hostssl`.
  pg_hba:
    - host all all samenet scram-sha-256
    - host replication replicator samenet scram-sha-256
