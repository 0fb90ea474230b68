"""A reader for each kind of file, and one for frames. Each gives `Table`s."""
