# Model calls as R users write them. A line that ends in "#-" must be left out, and every other output proven.
suppressMessages(library(car))
library(emmeans)
library(lmtest)
library(sandwich)
library(magrittr)

fit <- stats::lm(mpg ~ wt + hp, mtcars, sub = cyl > 4, na.action = na.exclude)
summary(fit)$r.sq
fit$coef
coef(summary(fit))["wt", 2]
round(exp(confint(fit, 2:3, lev = 0.9)), 2)
coef(fit)[2] + c(-2, 2) * sqrt(diag(vcov(fit)))[2]
print(anova(fit), digits = 4)
fit |> AIC()
mtcars %>% lm(mpg ~ qsec, data = .) %>% summary
head(sort(resid(fit)), 2)
mean(resid(fit)^2)
predict(fit, data.frame(wt = 3, hp = c(100, 200)), int = "conf")
broom::augment(fit, newdata = mtcars[1:3, ])
coeftest(fit, vcov = vcovHC, type = "HC1")
linearHypothesis(fit, "wt = hp", vcov = function(m) hccm(m, type = "hc1"))
MASS::dropterm(fit, test = "F")
summary(fit, symbolic.cor = TRUE) #-
boxTidwell(mpg ~ wt, data = mtcars) #-
plot(fit, 1, las = 1)

form <- as.formula(paste("am ~", "wt"))
summary(logistic <- glm(form, binomial(link = probit), mtcars, control = list(maxit = 40)))
Anova(logistic, test = "Wald")
deviance(logistic) / logistic$df.res

attach(ToothGrowth)
lambda <- aov(len ~ supp * factor(dose))
TukeyHSD(lambda, "supp")
pairwise.t.test(len, dose, p.adj = "bonf")
detach(ToothGrowth)
with(sleep, t.test(extra[group == 1], extra[group == 2], paired = TRUE))
t.test(sleep$extra ~ sleep$group)

set.seed(1)
x <- rnorm(40)
my.y <- x + rnorm(40)
z <- gl(2, 20)
loose <- lm(my.y ~ x)
anova(loose, update(loose, ~ . + z))
AIC(loose, update(loose, ~ . + z))
add1(loose, ~ . + z)
chosen <- step(lm(my.y ~ x + z))
coef(lm(my.y ~ x, weights = 1 / (1 + fitted(loose)^2)))
new <- data.frame(x = 0:1)
new$fitted <- predict(loose, new)
both <- lapply(1:2, function(k) lm(my.y ~ poly(x, k))) #-
anova(both[[1]], both[[2]]) #-

train <- sample(50, 30)
spline <- lm(dist ~ splines::ns(speed, 3), cars, subset = train)
head(resid(spline))
coef(update(spline, subset = -train))
mean((cars$dist - predict(spline, cars))^2)

breaks <- warpbreaks
breaks$secret <- "not for the snapshot"
contrasts(breaks$tension) <- contr.sum(3)
looms <- lm(breaks ~ wool * tension, breaks)
breaks$breaks <- log(breaks$breaks)
coef(update(looms))
coef(looms)
pairs(emmeans(looms, "tension", by = "wool"), adjust = "bonf")
emmeans(ref_grid(fit, at = list(wt = 1:5)), ~wt)

summary(lambda)[[1]][["Pr(>F)"]]
emmeans(looms, pairwise ~ wool)[[2]]

mixed <- lmerTest::lmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy, REML = FALSE)
print(summary(mixed), corr = FALSE)
head(lme4::ranef(mixed)$Subject, 3)
ordered <- MASS::polr(Sat ~ Infl, MASS::housing, Freq, Hess = TRUE)
exp(coef(ordered))
MASS::glm.nb(breaks ~ wool, warpbreaks)$theta
counts <- glm(carb ~ wt + I(hp - 100), poisson, mtcars)
round(exp(cbind(RR = coef(counts), confint(counts))), 2)
cbind(coef(counts), confint.default(counts))
confint(pairs(emmeans(counts, ~wt, at = list(wt = 2:3), type = "response")), side = "<")
update(pairs(emmeans(looms, ~wool)), infer = TRUE, side = ">")
as.data.frame(emmeans(looms, ~wool))
summary(emmeans(looms, pairwise ~ wool), level = 0.9)
emm_options(emmeans = list(level = 0.9))
emmeans(looms, ~wool) #-

options(contrasts = c("contr.helmert", "contr.poly"), digits = 4)
coef(update(looms, . ~ wool))

for (i in 1:2) looms <- update(looms, . ~ . - 1) #-
summary(looms) #-
fit$coefficients[1] <- 0 #-
coef(fit) #-
twice <- function(v) 2 * v
lm(mpg ~ twice(wt), mtcars) #-
summary <- function(x) 1
summary(loose) #-
