from .base import Verbs


class RunVerbs(Verbs):
    pass
