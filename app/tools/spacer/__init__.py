"""Will this patient gain from a rectal spacer?"""
