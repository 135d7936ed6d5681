"""The figures of the experiments."""

import numpy as np
from matplotlib.figure import Figure

LIMITS_MM = np.linspace(0, 50, 101)


def cumulative(plot, errors_mm, *style, **more):
    plot.plot(LIMITS_MM, 100 * np.searchsorted(np.sort(errors_mm), LIMITS_MM) / len(errors_mm), *style, **more)


def draw_figures(results, sizes, ticks_mm, offered, folder):
    figure = Figure((12, 2.7), layout="constrained")
    for plot, name in zip(figure.subplots(1, 5), ("edges", "Mahalanobis", "classic", "ours", "shipped"), strict=True):
        landscape = results[0].landscapes[name][0]
        plot.contourf(ticks_mm, ticks_mm, landscape, 20)
        plot.plot(
            0, 0, "r+", *ticks_mm[list(np.unravel_index(landscape.argmin(), landscape.shape))[::-1]], "wo", mfc="none"
        )
        plot.set(title=name, xlabel="shift (mm)", aspect="equal")
    figure.savefig(folder / "landscapes.png", dpi=80)

    figure = Figure((13, 6.2), layout="constrained")
    for plots, result, (n_train, _) in zip(figure.subplots(len(results), 4), results, sizes, strict=True):
        (radii, iterations, chains, features), fits = plots, result.fits
        bins = (fits.start // 4).astype(int)
        middles, *means = (
            np.bincount(bins, e) / np.bincount(bins)
            for e in (fits.start, fits.small[:, 0], fits.large[:, 0], fits.ours[:, 0])
        )
        radii.plot(middles, middles, "k:", label="no fit")
        for errors, name in zip(means, ("10 mm, one step", "30 mm, one step", "ours, whole fit"), strict=True):
            radii.plot(middles, errors, label=name)
        radii.set(xlabel="displacement (mm)", ylabel=f"{n_train} training images\nmean error (mm)")
        for plot in (iterations, chains):
            cumulative(plot, fits.start, "k:", label="start")
            plot.set(xlabel="error (mm)", ylabel="% of fits with less")
        for count in (1, 2, 3, 5, 10):
            cumulative(iterations, fits.large[:, count - 1], label=f"30 mm, {count} times")
        ends = fits.small[:, -1], fits.large[:, -1], fits.ours[:, 0], fits.chained[:, -1], fits.edges
        for errors, name in zip(ends, ("10 mm", "30 mm", "ours", "30 then 10 mm", "edges"), strict=True):
            cumulative(chains, errors, label=name)
        features.semilogx(offered, result.n_selected, "o-", label="measured")
        features.semilogx(126, 14, "k*", label="claimed")
        features.set(xlabel="features offered", ylabel="selected", ylim=(0, None))
        for plot in plots:
            plot.legend(fontsize=8)
    figure.savefig(folder / "fitting.png", dpi=80)
