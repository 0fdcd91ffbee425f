from corrfl_stream.roles.worker.learned import LearnedGroup

Seed = LearnedGroup
