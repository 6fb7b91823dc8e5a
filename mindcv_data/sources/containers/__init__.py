"""Files that each hold many labelled images, written by other tools: WebDataset, Parquet and MindRecord."""
