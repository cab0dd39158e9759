-- PostgreSQL's image runs this once, when its volume is new.
\getenv password POSTGRES_PASSWORD
CREATE ROLE foredose LOGIN PASSWORD :'password';
CREATE DATABASE foredose OWNER foredose;
-- From now on the superuser can sign in only from inside the database's container.
ALTER ROLE postgres PASSWORD NULL;
