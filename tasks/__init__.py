"""One Prefect task a step: read inputs, call the library, write Parquet, publish an artifact."""
