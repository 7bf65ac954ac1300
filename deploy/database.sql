-- Makes the ledger's database. Run it with the new login's password in the environment:
--   FIRSTHAND_DATABASE_PASSWORD=... psql postgresql://ADMIN@HOST/postgres -f database.sql
-- ADMIN needs CREATEROLE and CREATEDB, as the first user of a managed PostgreSQL has. It need not be a superuser.
-- Running it again makes what is missing, and changes no password.
\set ON_ERROR_STOP on
\set password ''
\getenv password FIRSTHAND_DATABASE_PASSWORD
SELECT :'password' = '' AS no_password \gset
\if :no_password
    DO $$ BEGIN RAISE 'set FIRSTHAND_DATABASE_PASSWORD to the password for the new login'; END $$;
\endif

-- CREATEROLE, because each enrolled writer gets a login of its own.
SELECT format('CREATE ROLE firsthand LOGIN CREATEROLE PASSWORD %L', :'password')
WHERE to_regrole('firsthand') IS NULL \gexec

-- Only a member of a role can give it a database.
SELECT 'GRANT firsthand TO CURRENT_USER' WHERE current_setting('is_superuser') = 'off' \gexec
SELECT 'CREATE DATABASE firsthand OWNER firsthand ENCODING ''UTF8'' TEMPLATE template0'
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'firsthand') \gexec

-- An erasure forces a checkpoint, and looks at open transactions and the write-ahead log's files.
DO $$
DECLARE
    needed text;
BEGIN
    FOREACH needed IN ARRAY ARRAY['pg_checkpoint', 'pg_monitor'] LOOP
        CONTINUE WHEN pg_has_role('firsthand', needed, 'USAGE');
        BEGIN
            EXECUTE format('GRANT %I TO firsthand', needed);
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE WARNING 'you may not grant %. The ledger works without it, but an erasure stays unfinished '
                'until someone who may has run: GRANT % TO firsthand', needed, needed;
        END;
    END LOOP;
END $$;

SET ROLE firsthand;
REVOKE ALL ON DATABASE firsthand FROM PUBLIC;
