"""The console's page on the records of exams."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dicomnode.errors import UserError
from dicomnode.ledger.database import record
from dicomnode.ledger.queries import PAGE_SIZE, RowNumber
from dicomnode.ledger.schema import ExamRecord
from dicomnode.service import exam_export, records
from dicomnode.service.node import Node
from dicomnode.web.login import Admin, User
from dicomnode.web.rendering import RowId, TheNode, attachment, page, redirect

router = APIRouter()


class Wanted(exam_export.Selection):
    before: RowNumber | None = None


@router.get("/exams")
def exams_page(request: Request, node: TheNode, _: User, wanted: Annotated[Wanted, Query()]) -> Response:
    exams, devices = exam_export.newest(node.ledger, wanted, wanted.before), exam_export.devices(node.ledger)
    return page(request, "exams", exams=exams, wanted=wanted, devices=devices, page_size=PAGE_SIZE)


@router.get("/exams.csv")
def export(node: TheNode, user: Admin, selection: Annotated[exam_export.Selection, Query()]) -> Response:
    return attachment(exam_export.export_csv(node.ledger, selection, user), "exams.csv", "text/csv")


@router.post("/exams/{record_id}/delete")
def delete(request: Request, node: TheNode, user: Admin, record_id: RowId) -> Response:
    delete_record(node, record_id, user)
    return redirect(request, "/exams", "The record is deleted, with its verdicts and any images that were kept.")


def delete_record(node: Node, record_id: int, actor: str) -> bool:
    """Whether it was there."""
    with node.ledger.write() as session:
        if not (exam := session.get(ExamRecord, record_id)):
            return False
        if exam.study:
            raise UserError("this exam's study is still on the node: delete the study, and the record goes with it")
        record(session, None, actor, "deleted", f"the record of study {exam.study_uid}")
        records.remove(session, exam)
    node.ledger.forget_deleted()
    return True
