from .base import Verbs


class RemoteVerbs(Verbs):
    pass
