-- Makes a cluster of nodes given as host:port, the coordinator first. It can run again.
SELECT CASE WHEN number = 1 THEN citus_set_coordinator_host(host, port)::text ELSE citus_add_node(host, port)::text END
FROM unnest(%(nodes)s::text[]) WITH ORDINALITY AS nodes (node, number),
     split_part(node, ':', 1) AS host, CAST(split_part(node, ':', 2) AS integer) AS port
