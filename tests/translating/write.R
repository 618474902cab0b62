# Simulates data.csv, and writes R's answers for each row of docs/translating.md to answers.json.
# Run it from the repository: Rscript tests/translating/write.R

packages <- c(
  "AER", "betareg", "car", "gamlss", "glmnet", "lme4", "marginaleffects", "MASS", "mgcv", "pscl",
  "quantreg", "sandwich", "survival"
)
for (name in packages) suppressMessages(library(name, character.only = TRUE))
folder <- "tests/translating"
pdf(NULL)

# Data -------------------------------------------------------------------------------------------

set.seed(1)
rows <- 240
d <- data.frame(
  x = runif(rows, 0, 3), z = rnorm(rows), u = rnorm(rows), v = rnorm(rows),
  w = runif(rows, 0.3, 4), t = runif(rows, 0.5, 3), n = sample(3:12, rows, TRUE),
  month = sample(12, rows, TRUE), kind = sample(c("a", "b", "c"), rows, TRUE),
  g = sprintf("g%02d", rep(1:20, each = 12)), inner = rep(c("p", "q", "r"), 80)
)
d <- within(d, {
  eta <- 0.3 + 0.4 * x - 0.3 * z
  level <- as.integer(factor(kind))
  group <- as.integer(factor(g))
  normal <- rnorm(rows, eta + 0.2 * level)
  series <- eta + as.numeric(arima.sim(list(ar = 0.6), rows))
  spread <- rnorm(rows, 1 + x, exp(0.4 * z))
  count <- rpois(rows, t * exp(eta))
  successes <- rbinom(rows, n, plogis(eta - 1))
  binary <- rbinom(rows, 1, pnorm(eta - 1))
  amount <- rgamma(rows, 3 * w, 3 * w / exp(eta))
  dispersed <- rnbinom(rows, size = 2, mu = exp(eta))
  zeros <- rpois(rows, exp(eta)) * rbinom(rows, 1, plogis(1 - 0.8 * z))
  share <- rbeta(rows, 12 * plogis(eta - 1), 12 * plogis(1 - eta))
  time <- pmin(rweibull(rows, 2, exp(eta)), 4)
  event <- as.integer(time < 4)
  floored <- pmax(rnorm(rows, eta - 0.5), 0)
  wave <- rnorm(rows, sin(2 * x), 0.4)
  cycle <- rnorm(rows, sin(pi * month / 6), 0.4)
  waves <- rnorm(rows, level + sin(level * x), 0.4)
  surface <- rnorm(rows, sin(x) * z + x, 0.4)
  grouped <- rnorm(rows, 1 + x + rnorm(20)[group] + rnorm(20, 0, 0.6)[group] * (x - mean(x)), 0.5)
  nested <- rnorm(rows, x + rnorm(20)[group] + rnorm(60, 0, 0.7)[factor(paste(g, inner))], 0.5)
  decay <- rnorm(rows, 5 * exp(-0.8 * x), 0.3)
  rm(eta, level, group)
})
numbers <- sapply(d, is.double)
d[numbers] <- signif(d[numbers], 4)
write.csv(d, file.path(folder, "data.csv"), row.names = FALSE, quote = FALSE)
d <- read.csv(file.path(folder, "data.csv"), stringsAsFactors = TRUE)

# Exact answers for single rows are kept for the first few.
few <- 1:10
tight <- glm.control(epsilon = 1e-14, maxit = 100)
errors <- function(covariance) sqrt(diag(as.matrix(covariance)))
fit <- function(m, ...) {
  list(coef = unlist(coef(m)), errors = errors(vcov(m)), loglik = c(logLik(m)), aic = AIC(m), ...)
}
a <- list(versions = c(
  list(R = as.character(getRversion())),
  sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE)
))

# Models -----------------------------------------------------------------------------------------

ols <- lm(normal ~ x + z, d)
counts <- glm(count ~ x + z + offset(log(t)), poisson, d, control = tight)
logistic <- glm(binary ~ x + z + kind, binomial, d, control = tight)
a$lm <- fit(ols)
a$weighted <- fit(lm(normal ~ x + z, d, weights = w))
a$poisson <- fit(counts)
a$binomial <- fit(glm(cbind(successes, n - successes) ~ x + z, binomial, d, control = tight))
a$probit <- fit(glm(binary ~ x + z, binomial("probit"), d, control = tight))

m <- glm(amount ~ x + z, Gamma("log"), d, weights = w, control = tight)
a$gamma <- fit(
  m, dispersion = summary(m)$dispersion, deviance = deviance(m),
  ml_dispersion = 1 / gamma.shape(m, eps.max = 1e-10)$alpha
)
m <- glm.nb(dispersed ~ x + z, d, control = glm.control(epsilon = 1e-12, maxit = 100))
a$negative_binomial <- fit(m, theta = m$theta)
a$zeroinfl <- fit(zeroinfl(zeros ~ x + z | z, d, reltol = 1e-14))
a$hurdle <- fit(hurdle(zeros ~ x + z, d, reltol = 1e-14))
a$beta <- fit(betareg(share ~ x + z, d))

m <- rq(normal ~ x + z, tau = 0.5, data = d)
a$rq <- list(
  coef = coef(m), errors = coef(summary(m, se = "nid"))[, 2], loglik = c(logLik(m)), aic = c(AIC(m))
)
m <- survreg(Surv(time, event) ~ x + z, d)
a$survreg <- fit(m, scale = m$scale, predicted = predict(m)[few])
m <- tobit(floored ~ x + z, left = 0, data = d)
a$tobit <- fit(m, scale = m$scale)

varying <- gamlss(spread ~ x, sigma.formula = ~z, data = d, c.crit = 1e-10, trace = FALSE)
a$gamlss <- fit(varying, sigma = coef(varying, "sigma"))

smooth <- function(m) {
  predicted <- lapply(predict(m, se.fit = TRUE), function(values) round(c(values), 3))
  list(fitted = predicted$fit, errors = predicted$se.fit)
}
curve <- gam(wave ~ s(x), data = d, method = "REML")
a$gam <- smooth(curve)

mixed <- function(m) {
  list(coef = fixef(m), errors = errors(vcov(m)), std = as.data.frame(VarCorr(m))$sdcor)
}
a$lmer <- mixed(lmer(grouped ~ x + (x || g), d))

columns <- as.matrix(d[c("x", "z", "u", "v")])
lasso <- function(y, family) {
  chosen <- cv.glmnet(columns, y, family = family, foldid = rep(1:10, length.out = rows))
  lambda <- chosen$lambda.1se
  m <- glmnet(columns, y, family = family, lambda = lambda, control = list(thresh = 1e-16))
  list(lambda = lambda, coef = as.numeric(coef(m)), best = chosen$lambda.min)
}
a$glmnet <- list(
  normal = lasso(d$normal, "gaussian"), poisson = lasso(d$count, "poisson"),
  binomial = lasso(d$binary, "binomial")
)

a$nls <- fit(nls(decay ~ size * exp(-rate * x), d, c(size = 4, rate = 1), list(tol = 1e-8)))
a$fitdistr <- fit(suppressWarnings(fitdistr(d$amount, "gamma", control = list(reltol = 1e-14))))

# Formulas ---------------------------------------------------------------------------------------

a$factor <- fit(lm(normal ~ factor(kind), d))
a$interaction <- fit(lm(normal ~ x * kind, d))
a$cycle <- smooth(
  gam(cycle ~ s(month, bs = "cc"), data = d, knots = list(month = c(0, 12)), method = "REML")
)
m <- gam(cycle ~ s(month, bs = "cc"), data = d, method = "REML")
a$cycle$ends_without_knots <- c(predict(m, data.frame(month = c(1, 12))))
a$by <- smooth(gam(waves ~ kind + s(x, by = kind), data = d, method = "REML"))
a$surface <- smooth(gam(surface ~ te(x, z), data = d, method = "REML"))
a$nested <- mixed(lmer(nested ~ x + (1 | g / inner), d))
a$no_intercept <- fit(lm(normal ~ 0 + x + kind, d))

# After the fit ----------------------------------------------------------------------------------

a$summary <- list(
  lm = coef(summary(ols)), lm_interval = confint(ols), poisson = coef(summary(counts)),
  poisson_wald = confint.default(counts), poisson_profile = suppressMessages(confint(counts))
)
a$ratios <- exp(coef(counts))
a$vcov <- list(lm = vcov(ols), poisson = vcov(counts))

serial <- lm(series ~ x + z, d)
sandwiches <- function(m) {
  lapply(list(
    HC3 = vcovHC(m), HC0 = vcovHC(m, "HC0"), HC1 = vcovHC(m, "HC1"),
    cluster = vcovCL(m, d$g), cluster_HC1 = vcovCL(m, d$g, type = "HC1"),
    HAC = NeweyWest(m, lag = 4, prewhite = FALSE), prewhitened = NeweyWest(m, lag = 4),
    own_lags = NeweyWest(m, prewhite = FALSE)
  ), errors)
}
a$sandwich <- list(lm = sandwiches(serial), poisson = sandwiches(counts))

a$prediction <- predict(ols, d[few, ], interval = "prediction")
a$confidence <- predict(ols, d[few, ], interval = "confidence")
a$link <- predict(counts, d[few, ], se.fit = TRUE)[c("fit", "se.fit")]
a$delta <- unlist(deltaMethod(ols, "x / z"))

three <- lm(normal ~ x + z + kind, d)
a$drop1 <- list(
  lm = as.matrix(drop1(three, test = "F")[-1, c("F value", "Pr(>F)")]),
  beside_interaction = rownames(drop1(lm(normal ~ x * kind, d)))[-1],
  likelihood_ratio = drop1(logistic, test = "LRT")$LRT[-1],
  wald = Anova(logistic, type = 3, test.statistic = "Wald")$Chisq[-1]
)
a$anova <- list(
  lm = anova(ols, three)[2, "Pr(>F)"], lm_f = anova(ols, three)[2, "F"],
  logistic = unlist(
    anova(update(logistic, . ~ . - kind), logistic, test = "LRT")[2, c("Deviance", "Pr(>Chi)")]
  )
)
slopes <- as.data.frame(avg_slopes(logistic))
slopes <- slopes[order(match(slopes$term, c("x", "z", "kind"))), ]
a$slopes <- list(estimate = slopes$estimate, errors = slopes$std.error)

influences <- function(m) list(leverage = hatvalues(m)[few], cook = cooks.distance(m)[few])
a$influence <- list(lm = influences(ols), poisson = influences(counts))

drawn <- plot(curve, n = 12)[[1]]
a$plot <- list(x = drawn$x, effect = c(drawn$fit), half_width = c(drawn$se))

# centiles() draws these quantiles, and wp() these residuals; neither returns them.
chart <- gamlss(spread ~ x, sigma.formula = ~x, data = d, c.crit = 1e-10, trace = FALSE)
a$centiles <- sapply(c(0.03, 0.5, 0.97), function(level) {
  qNO(level, fitted(chart, "mu")[few], fitted(chart, "sigma")[few])
})
a$worm <- resid(chart)[few]

lines <- sapply(a, jsonlite::toJSON, auto_unbox = TRUE, digits = I(10))
writeLines(
  c("{", paste0(' "', names(a), '": ', lines, c(rep(",", length(a) - 1), "")), "}"),
  file.path(folder, "answers.json")
)
