"""Pairs stored as files, in the layouts that the public sets are downloaded in."""
