"""The public function behind each command, from a user's files to its output."""
