from .base import Verbs


class LogVerbs(Verbs):
    pass
