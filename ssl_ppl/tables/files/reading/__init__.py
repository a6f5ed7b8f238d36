"""Read CSV, TSV, Excel and Parquet files as people save them, with titles, notes and all."""
