import cv2
import numpy as np
import pytest

from dicomnode.demo import phantom

HEADER = "image,split,patient,laterality,view,row_mm,column_mm,finding,lesion_mask,pectoral_mask"


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Eight MLO views of eight patients. Every other one has a malignant mass."""
    folder, rows, lesions = tmp_path_factory.mktemp("data"), [HEADER], ["image,label,malignant"]
    for index in range(8):
        drawn = phantom.draw("MLO", with_mass=index % 2 == 0, seed=20 + index)
        cv2.imwrite(str(folder / f"{index}.png"), (drawn.pixels * 65535).astype(np.uint16))
        cv2.imwrite(str(folder / f"{index}-muscle.png"), drawn.muscle.astype(np.uint8) * 255)
        finding = "none,"
        if drawn.mass_mm:
            centre, radius = np.divide(drawn.mass_mm, 0.2).astype(int).tolist(), round(phantom.MASS_RADIUS_MM / 0.2)
            cv2.imwrite(
                str(folder / f"{index}-mass.png"), cv2.circle(np.zeros(phantom.SHAPE, np.uint8), centre, radius, 1, -1)
            )
            finding = f"lesion,{index}-mass.png"
            lesions.append(f"{index}.png,1,yes")
        rows.append(
            f"{index}.png,{'train' if index < 6 else 'val'},P{index},L,MLO,0.2,0.2,{finding},{index}-muscle.png"
        )
    (folder / "lesions.csv").write_text("\n".join(lesions))
    (folder / "images.csv").write_text("\n".join(rows) + "\n")
    return folder / "images.csv"
