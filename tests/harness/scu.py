"""A mock SCU."""

from contextlib import contextmanager

from pynetdicom import AE, build_context

from dicomnode.network.contexts import VERIFICATION


@contextmanager
def association(port, images=(), title="PACS", called="MAMMOCAD", contexts=(), **options):
    kinds = {(image.SOPClassUID, image.file_meta.TransferSyntaxUID) for image in images}
    wanted = [build_context(VERIFICATION), *(build_context(*kind) for kind in kinds), *contexts]
    opened = AE(title).associate("127.0.0.1", port, wanted, called, **options)
    try:
        yield opened
    finally:
        opened.release()


def send(port, images, **options):
    """The status of each C-STORE."""
    with association(port, images, **options) as opened:
        return [opened.send_c_store(image).get("Status") for image in images]
