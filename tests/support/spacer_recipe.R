# The spacer refit in R, by brute force, as an independent check.
# In tests/tools/spacer/r: Rscript ../../../support/spacer_recipe.R cohort-*.csv > expected.csv
suppressMessages({ library(MASS); library(car) })

fit <- function(y, names, data) lm(reformulate(c("1", names), y), data)
names_of <- function(model) attr(terms(model), "term.labels")
vifs <- function(model) if (length(names_of(model)) > 1) vif(model) else setNames(1, names_of(model))

choose <- function(y, names, data) {
  model <- stepAIC(lm(reformulate(names, y), data), direction = "backward", trace = 0)
  stepwise <- model
  without_least_missed <- function(model, among) {
    aic <- drop1(model)[among, "AIC"]
    fit(y, setdiff(names_of(model), among[which.min(aic)]), data)
  }
  while (length(names_of(model)) > 1 && any(vif(model) >= 5))
    model <- without_least_missed(model, names(which(vif(model) >= 5)))
  while (length(names_of(model)) > 3) model <- without_least_missed(model, names_of(model))
  model$stepwise <- stepwise
  model
}

best <- function(y, variant, data) {
  always <- c("overlap_pct", "ctv_pct", "overlap_cc", "ctv_cc")
  if (variant == 1) always <- c(always, "distance_cm", "inverse_distance_cubed")
  volumes <- intersect(c("rectum_cc", if (variant == 1) "wall_cc"), names(data))
  models <- lapply(volumes, function(v) choose(y, c(always, v), data))
  models[[which.min(sapply(models, function(model) extractAIC(model)[2]))]]
}

held_out <- function(y, data, make) {
  errors <- sapply(seq_len(nrow(data)), function(i) data[i, y] - predict(make(data[-i, ]), data[i, ]))
  c(predicted_r_squared = 1 - sum(errors^2) / sum((data[[y]] - mean(data[[y]]))^2),
    mae = mean(abs(errors)), mae_pct_of_range = 100 * mean(abs(errors)) / diff(range(data[[y]])))
}

cat("cohort,variant,outcome,figure,value\n")
for (path in commandArgs(TRUE)) {
  data <- transform(read.csv(path), overlap_pct = 100 * overlap_cc / rectum_cc,
                    ctv_pct = 100 * ctv_cc / rectum_cc, delta_rv55_pct = pre_rv55_pct - post_rv55_pct)
  has_distance <- "distance_cm" %in% names(data)
  if (has_distance) data$inverse_distance_cubed <- data$distance_cm^-3
  for (variant in if (has_distance) 2:1 else 2) for (y in c("pre_rv55_pct", "delta_rv55_pct")) {
    model <- best(y, variant, data)
    kept <- names_of(model)
    table <- summary(model)
    rownames(table$coefficients)[1] <- "intercept"
    f <- unname(table$fstatistic)
    new <- data.frame(rectum_cc = 80, ctv_cc = 40, overlap_cc = 2.4, wall_cc = 35, distance_cm = 2.2,
                      overlap_pct = 3, ctv_pct = 50, inverse_distance_cubed = 2.2^-3)
    interval <- predict(model, new, interval = "prediction")
    figures <- c(
      coefficients = table$coefficients[, 1], standard_errors = table$coefficients[, 2],
      vif = vifs(model), stepwise.vif = vifs(model$stepwise), stepwise.aic = extractAIC(model$stepwise)[2],
      squared_structure_coefficients = sapply(kept, function(name) cor(data[[name]], fitted(model))^2),
      residual_sd = table$sigma, r_squared = table$r.squared, aic = extractAIC(model)[2],
      p_value = pf(f[1], f[2], f[3], lower.tail = FALSE),
      held_out(y, data, function(rest) fit(y, kept, rest)),
      nested = held_out(y, data, function(rest) best(y, variant, rest)),
      new.mean = interval[1], new.half_width = interval[3] - interval[1])
    cat(sprintf("%s,%d,%s,%s,%.12g\n", basename(path), variant, y, names(figures), figures), sep = "")
  }
}
