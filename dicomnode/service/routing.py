"""What each peer is owed of a study, by the peers' settings as they are now."""

from datetime import date, datetime

from dicomnode.config import Config, Peer
from dicomnode.kinds import Kind
from dicomnode.ledger.schema import Delivery, Sender, Study


def owed_for(sender: Sender, study: Study, config: Config) -> set[tuple[str, Kind]]:
    """The peers, and the kinds that they get, because this one sent the study."""
    if not (peer := config.peer(sender.title)):
        return set()
    return {
        (destination.ae_title, kind)
        for destination in config.destinations(peer)
        for kind in destination.kinds_from(peer)
        if sender.was_pulled or not _is_too_old(study, peer, destination)
    }


def is_excluded(delivery: Delivery, config: Config) -> bool:
    """A title that has left the config may only be mistyped, so that alone excludes nothing."""
    if not (peer := config.peer(delivery.peer)):
        return False
    study, kind = delivery.result.study, delivery.result.kind
    if any((peer.ae_title, kind) in owed_for(sender, study, config) for sender in study.senders):
        return False
    takes_kind = "outputs" not in peer.model_fields_set or kind.removesuffix("_optional") in peer.outputs
    return not takes_kind or all(config.peer(sender.title) for sender in study.senders)


def destinations_of(title: str, config: Config) -> set[str]:
    peer = config.peer(title)
    return set(peer.reply_to if peer and peer.reply_to else [title])


def _is_too_old(study: Study, *peers: Peer) -> bool:
    """On the day that it arrived. A study with no date counts as that day's."""
    limits = [peer.max_study_age_days for peer in peers if peer.max_study_age_days is not None]
    if not limits or not study.study_date:
        return False
    age = date.fromtimestamp(study.opened_at) - datetime.strptime(study.study_date, "%Y%m%d").date()
    return age.days > min(limits)
