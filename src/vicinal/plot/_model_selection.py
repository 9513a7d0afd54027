"""Plots of the hyperparameters and column weights that fitting selected."""

from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from vicinal._evaluation import SCORERS
from vicinal._preprocessing import get_geo_points
from vicinal._tabular.base import TableModel
from vicinal._utils.formatting import format_percent
from vicinal.plot import _style as style
from vicinal.plot._model_adapter import adapt_model

_MAX_BARS = 15


def score_by_k(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Plot the validation loss against k, with one curve for each weight function.

    A table model shows its hyperparameter search. A mixture has one curve for each of its metrics
    instead, and a horizontal line at its own loss. An array estimator is scored by leave-one-out
    prediction of at most 5,000 training rows.

    Parameters
    ----------
    model : classifier or regressor
        A fitted table model or array estimator.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier, plot
    >>> X, y = [[0, 0], [1, 2], [2, 1], [3, 4], [4, 3]], ["a", "a", "a", "b", "b"]
    >>> model = KNeighborsClassifier(3).fit(X, y)
    >>> plot.score_by_k(model).get_ylabel()
    'Error rate'
    """
    adapter = adapt_model(model)
    curves = adapter.compute_loss_curves()
    losses = curves.losses.sort("label", "n_neighbors")
    ax, handles, labels = style.prepare_axes(ax), [], []
    for index, ((label,), curve) in enumerate(losses.group_by("label", maintain_order=True)):
        handles += ax.plot(
            curve["n_neighbors"],
            curve["loss"],
            color=style.get_color(index),
            marker=style.get_marker(index),
            markersize=3.5,
            linewidth=1.2,
        )
        labels.append(label)
    subtitle = "Lower is better."
    if curves.is_mixture:
        subtitle += f" This model is a {adapter.describe_vote()}; each curve is one of them alone."
    elif len(chosen := losses.filter("chosen").select("n_neighbors", "loss").to_numpy()):
        style.draw_points(ax, chosen, 150, facecolors="none", edgecolors=style.BLACK, linewidths=1)
        subtitle += f" The ring marks this model: {adapter.describe_vote()}."
    if curves.mixture_loss is not None:
        handles.append(ax.axhline(curves.mixture_loss, color=style.BLACK, linestyle="--"))
        labels.append("the mixture")
    ks = losses["n_neighbors"].to_numpy()
    style.set_log_x_ticks(ax, ks.min(), ks.max())
    style.set_number_ticks(ax.yaxis)
    ax.set(xlabel="Number of neighbors, k", ylabel=SCORERS[curves.scoring].loss_label)
    style.add_legend(ax, handles, labels)
    style.set_title(
        ax, f"Error against k, by {'metric' if curves.is_mixture else 'weight function'}", subtitle
    )
    return ax


def column_weights(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Plot each column's mean share of the distance, under a table model's primary metric.

    Parameters
    ----------
    model : TableClassifier or TableRegressor
        A fitted model.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import TableRegressor, plot
    >>> X = {"area": [50.5, 70.5, 90.5], "floor": [3, 1, 3]}
    >>> model = TableRegressor(1, metric="euclidean").fit(X, [100.0, 140.0, 180.0])
    >>> len(plot.column_weights(model).patches)
    2
    """
    if not isinstance(model, TableModel):
        raise ValueError("Only TableClassifier and TableRegressor have column weights.")
    longitudes = dict(get_geo_points(model.roles_))
    names = [name for name in model.column_weights_ if name not in longitudes.values()]
    shares = [model.column_weights_[name] for name in names]
    labels = [f"{name}, {longitudes[name]}" if name in longitudes else name for name in names]
    bar_count = min(len(names), _MAX_BARS)

    ax = style.prepare_axes(ax, (style.FIGURE_SIZE[0], 1.4 + 0.28 * bar_count))
    bars = ax.barh(range(bar_count), shares[:bar_count], color=style.BLUE, height=0.7)
    percentages = [format_percent(share, 0) for share in shares[:bar_count]]
    ax.bar_label(bars, percentages, padding=3, size=style.SMALL_FONT_SIZE)
    ax.set_yticks(range(bar_count), [style.escape_text(label, 24) for label in labels[:bar_count]])
    ax.set(xticks=[], ylim=(bar_count - 0.4, -0.6), xlim=(0, 1.12 * shares[0] or 1))
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(length=0, labelcolor=style.BLACK)
    subtitle = "Each column's share of the distance"
    subtitle += ", under the primary metric." if len(model.fitted_.members) > 1 else "."
    if model.best_params_["metric"] != "learned":
        subtitle += " The metric was not learned, so this does not show which columns matter."
    if hidden := shares[bar_count:]:
        subtitle += f" The other {len(hidden)} share {format_percent(sum(hidden), 0)}."
    style.set_title(ax, "Column weights", subtitle, line_length=48)
    return ax
