"""Tables and numbers as spreadsheets save them. Nothing here knows about faces."""
