"""Growing trees and reading them: arrays in, arrays out, with no frames and no scikit-learn."""
