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


@pytest.fixture(scope="session")
def fine_table(table):
    """The same views at 0.14 mm, with every further column. Those with a mass have a cluster too."""
    (folder := table.parent / "fine").mkdir()
    rows = [HEADER.replace("pectoral_mask", "calcifications,density,birads,nipple_row,nipple_column")]
    lesions, boxes = ["image,label,malignant"], ["image,top,left,bottom,right"]
    x, y = np.divide(cluster_mm := phantom.draw("MLO", False, 0).cluster_mm, 0.14)
    for index in (0, 1, 2, 4, 6, 7):
        name, has_both = f"{index}.png", index % 2 == 0
        pixels = cv2.resize(cv2.imread(str(table.with_name(name)), -1) / 65535, None, fx=1 / 0.7, fy=1 / 0.7)
        pixels = phantom.with_fine_detail(pixels, 0.14, cluster_mm if has_both else None, index)
        cv2.imwrite(str(folder / name), (pixels * 65535).astype(np.uint16))
        labels = "none,,none,b,1"
        if has_both:
            mask = cv2.imread(str(table.with_name(f"{index}-mass.png")), 0)
            cv2.imwrite(str(folder / f"mass-{name}"), cv2.resize(mask, pixels.shape[::-1]))
            labels = f"lesion,mass-{name},cluster,c,4a"
            lesions.append(f"{name},1,{'yes' if index % 4 else 'no'}")
            boxes.append(f"{name},{y - 30},{x - 30},{y + 30},{x + 30}")
        rows.append(f"{name},{'train' if index < 4 else 'val'},P{index},L,MLO,0.14,0.14,{labels},1071,829")
    for name, lines in (("images", rows), ("lesions", lesions), ("clusters", boxes)):
        (folder / f"{name}.csv").write_text("\n".join(lines))
    return folder / "images.csv"
