"""Tests the suite itself: does it notice a break, and does it shrug off a harmless change?"""
