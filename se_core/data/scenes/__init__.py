"""Scenes for several microphones: an array or a head in a room, a target and other sources.

Responses are (sources, microphones, samples). Seen from the microphones, x points ahead, y to the
left and z up, so angles run counter-clockwise from straight ahead.
"""
