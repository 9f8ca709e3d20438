"""The page that shows what a training learnt."""
