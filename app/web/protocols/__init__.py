"""Reading, editing and confirming protocols, and their goals across patients."""
