"""What any program needs: errors, ranks, files, progress, the registry, and reading YAML."""
