"""Crankscope: engine fault diagnosis in crank angle."""
