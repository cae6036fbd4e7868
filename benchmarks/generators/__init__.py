"""Seeded generators of the benchmark inputs."""
