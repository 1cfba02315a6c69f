"""Read R's output: from a log, a report or the clipboard, to the lines that one command printed."""
