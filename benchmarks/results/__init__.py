"""`make results`: runs the jobs in `jobs.yaml`, and rewrites the tables that `tables.yaml` lays out."""
