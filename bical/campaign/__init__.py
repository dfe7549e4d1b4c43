"""A labelling campaign: the loop of a simulation, with people answering."""
