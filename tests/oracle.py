"""The one-parameter definitions in 50-digit mpmath. This module shares no code with bvmbench."""

from bisect import bisect_right
from functools import cache, cached_property
from itertools import pairwise

import mpmath
from mpmath.calculus.quadrature import GaussLegendre

mp = mpmath.mp.clone()
mp.dps = 50
INF = mp.inf
RULE = GaussLegendre(mp).calc_nodes(4, mp.prec)  # 24 points
SPACES = {"gaussian": (-INF, INF), "bernoulli": (0, 1)}
OFFSETS = [0, 1.5, 3, 4.5, 6, 8, 10, 13, *(17 * 1.6**k for k in range(9))]


def build_log_likelihood(model, n, s):
    return {
        "gaussian": lambda t: s * t - n * t * t / 2,
        "bernoulli": lambda t: s * mp.log(t) + (n - s) * mp.log(1 - t),
        "poisson": lambda t: s * mp.log(t) - n * t,
        "exponential": lambda t: n * mp.log(t) - s * t,
        "uniform": lambda t: -n * mp.log(t),
    }[model]


def compute_information(model, t):
    if model == "gaussian":
        return mp.one
    return 1 / {"bernoulli": t * (1 - t), "poisson": t}.get(model, t * t)


def build_log_prior(model, text):
    """Return the log-density, the support's bounds, and the location and scale of the prior."""
    name, _, arguments = text.rstrip(")").partition("(")
    a, b, c, *_ = [mp.mpf(float(x)) for x in arguments.split(",") if x] + [mp.one] * 3
    return {
        "normal": (lambda t: -(((t - a) / b) ** 2) / 2, -INF, INF, a, b),
        "beta": (lambda t: (a - 1) * mp.log(t) + (b - 1) * mp.log(1 - t), 0, 1, 0.5, 0.1),
        "gamma": (
            lambda t: (a - 1) * mp.log(t) - b * t,
            0,
            INF,
            a / (b or 1),
            abs(a) ** 0.5 / (b or 1),
        ),
        "exponential": (lambda t: -a * t, 0, INF, 0, 1 / (a or 1)),
        "uniform": (lambda t: mp.zero, a, b, a, b - a),
        "student-t": (lambda t: -(a + 1) / 2 * mp.log1p(((t - b) / c) ** 2 / a), -INF, INF, b, c),
        "flat": (lambda t: mp.zero, -INF, INF, 0, 1),
        "jeffreys": (lambda t: mp.log(compute_information(model, t)) / 2, -INF, INF, 0, 1),
    }[name]


def find_root(f, a, b):
    """Return a root of `f`, which changes sign on [a, b], by bisection and the Illinois method."""
    at_a, at_b, width = f(a), f(b), b - a
    for step in range(200):
        secant = step > 7 and step % 4 and mp.isfinite(at_a * at_b) and at_a != at_b
        x = (a * at_b - b * at_a) / (at_b - at_a) if secant else (a + b) / 2
        at_x = f(x)
        if at_x == 0 or min(x - a, b - x) < 1e-24 * width:
            break
        a, at_a, b, at_b = (x, at_x, b, at_b / 2) if at_x * at_a > 0 else (a, at_a / 2, x, at_x)
    return x


def build_breakpoints(point, scale):
    return [point + sign * scale * offset for offset in OFFSETS for sign in (-1, 1)]


class Grid:
    """Quadrature cells between `points`, graded toward the singular points `cuts`."""

    def __init__(self, points, cuts):
        self.cuts = [cut for cut in cuts if mp.isfinite(cut)]
        pending, self.edges = sorted({*points, *self.cuts}, reverse=True), []
        while pending:
            right = pending[-1]
            left = self.edges[-1] if self.edges else right
            distances = [max(left - cut, cut - right) for cut in self.cuts]
            if (
                any(0 < compute_difference < (right - left) / 2 for compute_difference in distances)
                or distances.count(0) > 1
            ):
                pending.append((left + right) / 2) if left != right else self.edges.append(
                    pending.pop()
                )
            else:
                self.edges.append(pending.pop())

    def build_rule(self, a, b):
        if a not in self.cuts and b not in self.cuts:
            return [((a + b) / 2 + (b - a) / 2 * x, (b - a) / 2 * w) for x, w in RULE]
        # The tanh–sinh rule, for a singular end.
        pairs = []
        for k in range(-44, 45):
            inner = mp.pi / 2 * mp.sinh(mp.mpf(k) / 11)
            fraction = 1 / (1 + mp.exp(-2 * inner))
            weight = mp.pi / 11 * mp.cosh(mp.mpf(k) / 11) * fraction * (1 - fraction)
            pairs.append((a + (b - a) * fraction, (b - a) * weight))
        return [(x, w) for x, w in pairs if a < x < b]

    def integrate_cell(self, f, a, b):
        return mp.fsum(w * f(x) for x, w in self.build_rule(a, b))

    def integrate_all(self, f):
        return mp.fsum(self.integrate_cell(f, a, b) for a, b in pairwise(self.edges))

    def build_antiderivative(self, f):
        """Return the function x ↦ ∫ f up to x."""
        sums = [mp.zero]
        for a, b in pairwise(self.edges):
            sums.append(sums[-1] + self.integrate_cell(f, a, b))

        def integrate_to(x):
            k = bisect_right(self.edges, x) - 1
            if k < 0 or k == len(sums) - 1:
                return sums[max(k, 0)]
            if self.edges[k + 1] in self.cuts:
                return sums[k + 1] - self.integrate_cell(f, x, self.edges[k + 1])
            return sums[k] + self.integrate_cell(f, self.edges[k], x)

        return integrate_to


class Density:
    """A normalized density on (low, high), from an unnormalized log-density."""

    def __init__(self, evaluate_log_density, points, cuts, low=-INF, high=INF):
        self.log = cache(lambda t: evaluate_log_density(t) if low < t < high else -INF)
        self.points, self.cuts = [t for t in points if low <= t <= high], cuts
        self.low, self.high, self.grid = low, high, Grid(self.points, cuts)
        max_log = max(map(self.log, self.points))
        self.log_total = max_log + mp.log(
            self.grid.integrate_all(lambda t: mp.exp(self.log(t) - max_log))
        )
        self.pdf = cache(lambda t: mp.exp(max(self.log(t) - self.log_total, -1e18)))

    @cached_property
    def cdf(self):
        return self.grid.build_antiderivative(self.pdf)

    def compute_quantile(self, probability):
        edges = self.grid.edges
        k = next(k for k, edge in enumerate(edges) if self.cdf(edge) >= probability)
        return find_root(lambda t: self.cdf(t) - probability, edges[k - 1], edges[k])

    def compute_bounds(self, level):
        alpha = 1 - mp.mpf(level)
        return self.compute_quantile(alpha / 2), self.compute_quantile(1 - alpha / 2)

    def compute_moments(self):
        mean = self.grid.integrate_all(lambda t: t * self.pdf(t))
        return mean, self.grid.integrate_all(lambda t: (t - mean) ** 2 * self.pdf(t))

    def compute_contraction(self, theta0, level):
        max_radius = max(
            abs(theta0 - self.compute_quantile(p)) for p in ((1 - level) / 3, (2 + level) / 3)
        )
        return find_root(
            lambda r: self.cdf(theta0 + r) - self.cdf(theta0 - r) - level, mp.zero, max_radius
        )

    def compute_log_tail(self, theta0, radius):
        ends = mp.mpf(theta0) - radius, mp.mpf(theta0) + radius
        points = list(self.points)
        for end in ends:
            if self.low < end < self.high and mp.isfinite(self.log(end)):
                decay_rate = abs(mp.diff(self.log, end)) + 1 / (
                    self.grid.edges[-1] - self.grid.edges[0]
                )
                points += build_breakpoints(end, 1 / decay_rate)
        grid = Grid([*points, *ends], self.cuts)
        outside = [(a, b) for a, b in pairwise(grid.edges) if b <= ends[0] or a >= ends[1]]
        terms = [(w, self.log(x)) for a, b in outside for x, w in grid.build_rule(a, b)]
        max_log = max([-INF, *(height for _, height in terms)])
        if max_log == -INF:
            return max_log
        mass = mp.fsum(
            w * mp.exp(height - max_log) for w, height in terms if height - max_log > -200
        )
        return max_log + mp.log(mass) - self.log_total


def compute_distances(p, q):
    grid = Grid([*p.points, *q.points], {*p.cuts, *q.cuts})

    def compute_difference(t):
        return p.pdf(t) - q.pdf(t)

    def compute_divergence(t):
        log_ratio = (p.log(t) - p.log_total) - (q.log(t) - q.log_total)
        return p.pdf(t) * log_ratio if p.log(t) > -INF else 0

    def find_sign_changes(f, points):
        nonzero = [(x, value) for x in points if abs(value := f(x)) > 1e-28]
        return [find_root(f, a, b) for (a, at_a), (b, at_b) in pairwise(nonzero) if at_a * at_b < 0]

    nodes = sorted(x for a, b in pairwise(grid.edges) for x, _ in grid.build_rule(a, b))
    ends = grid.edges[0], grid.edges[-1]
    crossings = [ends[0], *find_sign_changes(compute_difference, nodes), ends[1]]
    cdf_difference = grid.build_antiderivative(compute_difference)
    first_moment = grid.build_antiderivative(lambda t: t * compute_difference(t))
    areas = [
        t * cdf_difference(t) - first_moment(t)
        for t in (ends[0], *find_sign_changes(cdf_difference, crossings), ends[1])
    ]
    heights = [cdf_difference(t) for t in crossings]
    return {
        "tv": mp.fsum(abs(b - a) for a, b in pairwise(heights)) / 2,
        "kolmogorov": max(map(abs, heights)),
        "wasserstein": mp.fsum(abs(b - a) for a, b in pairwise(areas)),
        "hellinger": mp.sqrt(
            grid.integrate_all(lambda t: (mp.sqrt(p.pdf(t)) - mp.sqrt(q.pdf(t))) ** 2) / 2
        ),
        "kl": grid.integrate_all(compute_divergence),
    }


def log_normal_cdf(x):
    return mp.log(mp.ncdf(x)) if x > -1e6 else -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi))


class Case:
    """The posterior of one data set, and its approximations, which are None where undefined."""

    def __init__(self, model, prior, theta0, n, statistic):
        self.model, self.theta0, self.n = model, mp.mpf(theta0), mp.mpf(n)
        self.statistic = s = mp.mpf(statistic)
        self.likelihood = build_log_likelihood(model, self.n, s)
        self.prior, *self.prior_support, feature, feature_scale = build_log_prior(model, prior)
        self.space = SPACES.get(model, (s if model == "uniform" else 0, INF))
        low = mp.mpf(max(self.space[0], self.prior_support[0]))
        high = mp.mpf(min(self.space[1], self.prior_support[1]))
        self.mle = self.n / s if model == "exponential" else s if model == "uniform" else s / n
        self.log = lambda t: self.likelihood(t) + self.prior(t)

        interior = self.space[0] < self.mle < self.space[1]
        scale_estimate = (
            1 / mp.sqrt(n * compute_information(model, self.mle)) if interior else (s or 1) / self.n
        )
        probes = build_breakpoints(self.mle, scale_estimate / 3) + build_breakpoints(
            mp.mpf(feature), feature_scale / 3
        )
        probes += [
            edge + sign * mp.mpf(3) ** k
            for edge, sign in ((low, 1), (high, -1))
            for k in range(-40, 9)
        ]
        probes = sorted({t for t in probes if low < t < high})
        probes = [
            b
            for a, b in pairwise(probes)
            if b - a > 1e-6 * min(scale_estimate, feature_scale, b - low, high - a)
        ]
        heights = [self.log(t) for t in probes]
        peaks = [
            find_root(lambda t: mp.diff(self.log, t), probes[k - 1], probes[k + 1])
            for k in range(1, len(probes) - 1)
            if heights[k - 1] < heights[k] > heights[k + 1]
        ]
        features = [(t, 1 / mp.sqrt(-mp.diff(self.log, t, 2))) for t in peaks]
        self.mode = max(peaks, key=self.log, default=None)
        for edge, k, inward in ((low, 0, 1), (high, -1, -1)):
            if mp.isfinite(edge) and heights[k] >= heights[k + inward] - 1e-30:
                features.append((edge, self._estimate_extent(edge, inward, probes[k], low, high)))
                pole = self.log(edge + inward * mp.mpf(1e-45)) > heights[k] + 1e-3
                if self.mode is not None and not pole and heights[k] > self.log(self.mode):
                    self.mode = None
        self.peaks = [point for point, _ in features]
        points = [t for point, scale in features for t in build_breakpoints(point, scale)]
        if prior.startswith("student-t"):
            points += [
                t
                for t in build_breakpoints(feature, feature_scale / 2)
                if min(points) < t < max(points)
            ]
        if model == "uniform":  # the posterior's tail may be a power law
            points += [low * 2**k for k in range(1, 130)]
        self.posterior = Density(self.log, points, [low, high], low, high)

    def _estimate_extent(self, edge, inward, start, low, high):
        """Return the approximate distance from the bound `edge` to which the mass extends."""
        steps = [abs(start - edge) * 2**k for k in range(120)]
        inside = [step for step in steps if low < edge + inward * step < high]
        masses = [self.log(edge + inward * step) + mp.log(step) for step in inside]
        return (
            next(
                (inside[k] for k in range(len(inside) - 1) if masses[k] > masses[k + 1]), inside[-1]
            )
            / 2
        )

    def _build_skew_normal(self, location, precision, linear=0, cubic=0):
        if not precision > 0:
            return None
        scale = 1 / mp.sqrt(precision)

        def evaluate_log_density(t):
            u = t - location
            return -precision * u * u / 2 + log_normal_cdf(linear * u + cubic * u**3)

        step = 1 / (abs(linear) + mp.cbrt(abs(cubic)) + 1e-9 / scale)
        transition_points = (
            [location + step * k / 2 for k in range(-8, 9)] if step < 3 * scale else []
        )
        return Density(
            evaluate_log_density,
            build_breakpoints(location, scale)
            + transition_points
            + build_breakpoints(location, min(step, scale)),
            [],
        )

    def _build_skew_symmetric(self, precision, third, fourth):
        mode, posterior = self.mode, self.posterior

        def evaluate_log_density(t):
            h = t - mode
            log_value, reflected_log = posterior.log(t), posterior.log(mode - h)
            if log_value == -INF:
                weight = -mp.log(2) if reflected_log == -INF else -INF
            else:
                odds = reflected_log - log_value
                weight = -odds if odds > 200 else -mp.log1p(mp.exp(max(odds, -200)))
            a, b = third * h**3 / 6, fourth * h**4 / 24
            return -precision * h * h / 2 + mp.log(1 + b + b * b / 2 + a * a / 2) + weight

        points = build_breakpoints(mode, 1 / mp.sqrt(precision)) + build_breakpoints(
            mode, 0.4 / mp.sqrt(precision)
        )
        if len(self.peaks) > 1:
            points += posterior.points + [2 * mode - t for t in posterior.points]
        cuts = [t for edge in posterior.cuts for t in (edge, 2 * mode - edge)]
        return Density(evaluate_log_density, points, cuts)

    def build_approximation(self, name):
        kappa, n, theta0 = mp.sqrt(2 * mp.pi) / 12, self.n, self.theta0
        if name == "posterior":
            return self.posterior
        if name == "bvm":
            return self._build_skew_normal(self.mle, n * compute_information(self.model, theta0))
        if name == "wald":
            interior = self.space[0] < self.mle < self.space[1]
            return (
                self._build_skew_normal(self.mle, n * compute_information(self.model, self.mle))
                if interior
                else None
            )
        if name == "empirical-bayes":
            precision = n + 1 / (self.mle**2 - 1 / n)
            return self._build_skew_normal(self.statistic / precision, precision)
        if name == "skew-bvm":
            if not self.prior_support[0] < theta0 < self.prior_support[1]:
                return None
            j = -mp.diff(self.likelihood, theta0, 2)
            t = mp.diff(self.likelihood, theta0, 3)
            if j < 1e-30:
                return None
            d = mp.diff(self.log, theta0) / j
            return self._build_skew_normal(theta0 + d, j - t * d, 3 * kappa * t * d * d, kappa * t)
        if self.mode is None:
            return None
        second, third, fourth = (mp.diff(self.log, self.mode, k) for k in (2, 3, 4))
        if name in ("laplace", "skew-modal"):
            return self._build_skew_normal(
                self.mode, -second, 0, kappa * third * (name == "skew-modal")
            )
        quartic = name == "skew-quartic"
        return self._build_skew_symmetric(-second, third * quartic, fourth * quartic)
