"""What a play of a story leaves behind, and how two such outcomes differ. It uses no process and no socket."""
