-- Makes the ledger's database. Run it once, as a superuser, with the new login's password in the environment:
--   FIRSTHAND_DATABASE_PASSWORD=... psql postgresql://postgres@HOST/postgres -f database.sql
\set ON_ERROR_STOP on
\getenv password FIRSTHAND_DATABASE_PASSWORD

-- CREATEROLE, because each enrolled writer gets a login of its own.
CREATE ROLE firsthand LOGIN CREATEROLE PASSWORD :'password';
-- An erasure forces a checkpoint, and looks at open transactions and the write-ahead log's files.
GRANT pg_checkpoint, pg_monitor TO firsthand;
CREATE DATABASE firsthand OWNER firsthand ENCODING 'UTF8' TEMPLATE template0;
REVOKE ALL ON DATABASE firsthand FROM PUBLIC;
