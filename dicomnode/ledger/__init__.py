"""What is stored and what is owed: a data folder of files, and the SQLite ledger that is also the queue."""
