"""How a result reads, as data: its presentation, charts, drawings and number formats."""
