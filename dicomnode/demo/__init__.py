"""A synthetic study and a stand-in PACS, for the demo, the tests and the benchmarks."""
