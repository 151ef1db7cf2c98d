"""`cleargate blame`: which part of an edit broke the cases that fell?"""
