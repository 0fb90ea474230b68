"""What it takes to open the files of earlier releases, with a module for each release's formats."""
