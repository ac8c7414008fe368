"""Calibrate fat on the Tecator meat spectra, and test the result on held-out samples."""

import argparse
import shlex
from pathlib import Path

import bayescal as bc
from bayescal.cli.fit import describe, fit_quietly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="bayescal-demo",
        metavar="FOLDER",
        help="where the model, the plot and the spectra go (default: bayescal-demo)",
    )


def run(args: argparse.Namespace) -> None:
    from bayescal.core.file_kinds import Kind
    from bayescal.core.files import check_output, write_bytes
    from bayescal.datasets.tecator import TECATOR_CSV
    from bayescal.evaluation import metrics
    from bayescal.plots import plot_predictions, style

    folder = Path(args.output).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    copies = {folder / path.name: path for path in (TECATOR_CSV, TECATOR_CSV.with_suffix(".txt"))}
    for copy, source in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise ValueError(
                f"{copy} exists and differs from the bundled file, so it will not be replaced. "
                "Choose another folder with -o."
            )
    check_output(folder / "fat.nc", Kind.MODEL)
    check_output(folder / "fat.png", Kind.PLOT)
    # The split keeps out of the test those samples of set T that the other sets have too.
    calibration, test = bc.split(bc.datasets.load_tecator(), by="set", validation="T")
    print("Calibrating fat in minced meat (data: Tecator AB).\n")
    model = bc.AutoGPR(random_state=0)
    describe(model, fit_quietly(model, calibration.spectra, calibration.fat))

    result, fat = model.predictive(test.spectra), test.fat.values
    rmsep = metrics.rmsep(result.estimate.values - fat)
    coverage = metrics.coverage(result.lower.values, result.upper.values, fat)
    print(f"\nOn {len(fat)} samples that the model has not seen:")
    print(f"  RMSEP: {rmsep:.2f} % fat")
    print(f"  Laboratory values inside their 95% intervals: {coverage:.0%}")

    model.save(folder / "fat.nc")
    figure, axes = style.panels(1, 1)
    plot_predictions(result, test.fat, ax=axes[0])
    style.save_figure(figure, folder / "fat.png")
    for copy, source in copies.items():
        write_bytes(copy, source.read_bytes())

    saved, spectra = (shlex.quote(str(folder / name)) for name in ("fat.nc", TECATOR_CSV.name))
    print(f"\nWrote the model {folder / 'fat.nc'} and the plot {folder / 'fat.png'}. Try next:")
    print(f"  bayescal inspect {spectra}")
    print(f"  bayescal predict {saved} {spectra} --where set=T")
    print(f"  bayescal fit {spectra} --target protein -o protein.nc")
