from babn_jax.config import Section
class Encoding(Section):
    pass
