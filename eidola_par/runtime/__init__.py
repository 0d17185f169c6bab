"""Running a scenario: launch checks, partitioning and driving the core."""
