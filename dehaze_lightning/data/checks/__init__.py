"""Catching pairs that would give a wrong result in silence: copies, swapped sides, wrong partners, unused bits."""
