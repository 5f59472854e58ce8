"""`toolweir connect`: carries a stdio client to an HTTP endpoint. It runs beside the client, without Django."""
