"""Write a table as text, a workbook or Parquet, with every cell as it came in."""
