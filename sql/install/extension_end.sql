-- pg_dump omits the data of an extension's relations unless they are registered as configuration tables.
SELECT pg_catalog.pg_extension_config_dump('sqlmine.run_log', '');
SELECT pg_catalog.pg_extension_config_dump('sqlmine.run_log_id_seq', '');
