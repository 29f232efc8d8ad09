# @package _global_
# A study as its file has it.
{}
